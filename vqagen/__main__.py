from vqagen.cli import main

main()
