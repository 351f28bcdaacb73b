# The budgets of `imgdiag demo`. They fit its recording, and say nothing about any device.
version: 1
against: zygote

totals:
  dirty_bytes: 128 KiB
  dirty_objects: {max: 70, warn: 60}

classes:
  android.icu.*:
    dirty_object_bytes: 4 KiB
    reason: ICU's caches must stay out of the image

fields:
  fixture.Counters.regressed:
    dirty_objects: 0
    reason: no app may write this static
  int[].[]:
    touched_pages: 2
    reason: large tables must stay read-only
