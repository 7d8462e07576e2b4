"""Rules, which change or destroy rows when their time has come."""
