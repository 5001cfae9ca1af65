"""Multi-agent particle worlds on one physics."""
