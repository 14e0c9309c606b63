"""The models that the API offers: finding one by name, listing them, and the health of the selected one."""
