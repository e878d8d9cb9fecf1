import sys

from app.greeting import greet

print(greet(" ".join(sys.argv[1:])))
