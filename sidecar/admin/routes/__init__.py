"""Each module here has a `routes` table, which the admin port serves."""
