"""What has been measured on this machine, kept from one run to the next."""
