"""Rules that change or destroy rows when their time has come, and what protects rows from them."""
