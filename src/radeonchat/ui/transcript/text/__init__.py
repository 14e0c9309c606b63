"""The widgets that show text: prose, code and tables."""
