from cerebrum.cli.main import main

main(prog_name="cerebrum")
