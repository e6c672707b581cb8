"""What each position means in the tree's arrays: cues, their sums, and the network's features.

weights.npy is fitted to the features in this order, and docs/merge-tree.md lists them.
"""
