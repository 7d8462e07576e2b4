"""`make bench` and `make soak`. All traffic stays on loopback, and every loop is bounded."""
