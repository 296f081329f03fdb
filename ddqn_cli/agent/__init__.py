"""The network, and how it acts and learns."""
