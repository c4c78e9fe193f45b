"""peer_gensim.py ARCS SAMPLES DIM NEGATIVES THREADS OUT: skip-gram on two-word sentences."""

import sys
import time

from gensim.models import Word2Vec

path, (samples, dim, negatives, threads), out = sys.argv[1], map(int, sys.argv[2:6]), sys.argv[6]
model = Word2Vec(
    vector_size=dim, window=1, min_count=1, sample=0, sg=1, negative=negatives, workers=threads
)
model.build_vocab(corpus_file=path)
epochs, started = max(1, round(samples / model.corpus_total_words)), time.perf_counter()
model.train(corpus_file=path, total_words=model.corpus_total_words, epochs=epochs)
print("RATE", epochs * model.corpus_total_words / (time.perf_counter() - started))
model.wv.save_word2vec_format(out, binary=True)
