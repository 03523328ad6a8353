"""What people read of runs and connectors afterwards."""
