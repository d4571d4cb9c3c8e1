"""``python -m bttadg_sk``."""

from bttadg_sk._cli import main

if __name__ == "__main__":
    main()
