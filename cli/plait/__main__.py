from plait.main import main

main()
