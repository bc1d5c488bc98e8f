"""`python -m armnn_cl` is `armnn-cl`."""

from armnn_cl.cli import main

main()
