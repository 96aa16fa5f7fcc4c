"""The clusters that trials run on: how one is had, and how it is watched."""
