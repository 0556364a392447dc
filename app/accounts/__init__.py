"""Who may use the service: accounts, their passwords, browser sessions and API keys."""
