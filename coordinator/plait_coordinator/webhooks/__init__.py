"""Telling other systems what newly waits in Attention."""
