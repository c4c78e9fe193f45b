"""The graph as numbered vertices and adjacency lists, in parts that tasks work on."""
