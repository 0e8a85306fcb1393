"""The best result for a whole recording: hear it all, decide who is who, then give the voices."""
