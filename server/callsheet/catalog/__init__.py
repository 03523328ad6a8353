"""What tools exist: names, search, signatures, validation and learned shapes."""
