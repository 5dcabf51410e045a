"""A person decides what the voters could not, and measures what they did."""
