from mgda_pl.graph.moves import MoveGraph, move_graph

__all__ = ["MoveGraph", "move_graph"]
