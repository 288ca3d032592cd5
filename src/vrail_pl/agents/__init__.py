"""Agents, their networks and the two back ends of the network arithmetic."""
