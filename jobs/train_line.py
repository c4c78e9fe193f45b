"""For spark-submit; takes the options of `line-spark train`."""

import sys

from line_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
