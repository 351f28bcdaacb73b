"""The firmware sets of the test data."""

SINCE_ANDROID_10 = (
    *("10-aospex-arm64", "11-wasp-arm", "12-bonito-arm64", "13-vos_e-arm64"),
    *("14-gsi_uq1a-arm64", "15-gsi_bp11-arm64", "16-nuwa-arm64"),
)
ALL_SETS = ("7.1-smelt-arm", "8.0-fugu-x86", "8.1-dragon-arm64", "9-hoki-arm", *SINCE_ANDROID_10)
