"""The machines whose processes can be read: this one, and devices behind adb."""
