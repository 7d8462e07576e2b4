"""Files that rows name, such as uploads."""
