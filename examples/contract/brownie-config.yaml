compiler:
  evm_version: shanghai
  solc:
    version: 0.8.39
    remappings:
      - vagusmaker=${VIRTUAL_ENV}/share/vagusmaker/contracts
      - "@openzeppelin=node_modules/@openzeppelin"
