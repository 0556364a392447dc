"""What is sent to other systems when a case changes: the destinations, their log, and webhooks."""
