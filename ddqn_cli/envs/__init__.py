"""Games, and several of them stepped together."""
