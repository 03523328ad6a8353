"""Those who take part in a job, with real gateways and simulated ones alike: agent, person, server and faults."""
