from sdkverify.cli import main

main()
