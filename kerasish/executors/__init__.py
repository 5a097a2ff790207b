"""Executors run a graph with static shapes. They never hear of layers."""
