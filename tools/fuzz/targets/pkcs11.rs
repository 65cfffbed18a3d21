#![no_main]

quorate_fuzz::target!(pkcs11);
