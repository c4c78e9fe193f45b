"""For spark-submit; takes the options of `line-spark infer`."""

import sys

from line_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["infer", *sys.argv[1:]]))
