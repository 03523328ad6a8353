from callsheet.cli.main import main

main()
