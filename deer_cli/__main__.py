from deer_cli.cli.app import main

main()
