"""Where personal data is, whose it is, and how it is removed. Rules and requests share it."""
