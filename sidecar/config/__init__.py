"""From a TOML file to frozen, checked settings."""
