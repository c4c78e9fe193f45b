"""For spark-submit; takes the options of `line-spark infer`."""

import sys

from line_spark.cli import main

# Some platforms take any sys.exit for a failure.
if __name__ == "__main__" and (code := main(["infer", *sys.argv[1:]])):
    sys.exit(code)
