"""The sizes at which a graph is treated differently. Most of them change its vectors.

They are read on the driver only, and at the time of use, so a test can lower them to take a small
graph down a large one's paths.
"""

# A partition's size at up to 128 dimensions, so that a task on one needs about a gigabyte.
# Held-out edges and the choice of smoothing are sampled from inside partitions.
PARTITION_VERTICES = 2**18
PARTITION_ENTRIES = 3_000_000  # an edge is one entry in each end's list

# A vertex in more pairs than this has its list cut into segments, so that no task holds it whole.
HUB_PAIRS = 2**20

# Up to this many vertices, every shard holds every vertex as a negative. Above it, each draws from
# its own targets, which are by then enough to stand for the graph. The limit is eight times as high
# with link vectors or without smoothing.
GLOBAL_NEGATIVES_VERTICES = 2**14

# A shard with more rows than this is out of the processor's cache. It reuses rows from one sample
# to the next, which costs a little accuracy and buys much speed.
CACHED_ROWS = 2**18

# A parameter block is worth a task of its own once its rows take about this much in 8 bits.
BLOCK_BYTES = 96 * 2**20

# A search of up to this many pairs of asker and candidate is exact: a minute or two of one core.
# So is one with no more askers or candidates than INDEXED_VERTICES, which cannot repay an index.
EXACT_PAIRS = 2 * 10**10
INDEXED_VERTICES = 2**14

# A search task holds one shard of the index at a time, of about this size.
INDEX_SHARD_BYTES = 2**27

# At up to 128 dimensions, the features' projection and regressions are fitted on this many vertices,
# and know this many of the most common features.
FEATURE_SAMPLE_VERTICES = 2**16
FEATURE_VOCABULARY = 2**15
