"""Every option, with its default and help, and how command lines and flagfiles give them."""
