"""What an answer may be, and how a reply becomes one."""
