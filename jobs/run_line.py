"""For spark-submit; takes any command of `line-spark`, with its options."""

import sys

from line_spark.cli import main

if __name__ == "__main__" and (code := main(sys.argv[1:])):
    sys.exit(code)
