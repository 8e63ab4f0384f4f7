"""HTTP in from applications, and HTTP out to vendors."""
