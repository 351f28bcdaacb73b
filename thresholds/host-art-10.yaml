# A child of ART 10's zygote, built for x86_64 Linux, that has run the test workload's tasks
# `text,known`. The task `regress` breaks it. These numbers say nothing about a device: write a
# device's own file with `imgdiag budgets init`.
version: 1
against: zygote
when: {image_version: "074", abi: "x86_64"}

# With room for the pages and objects that ART dirties by itself as a process ages.
totals:
  dirty_objects: 43
  dirty_pages: 90

# Exact. Where ART's own objects have the field too, own_changes leaves them out.
fields:
  fixture.Counters.b: {dirty_objects: 1}
  fixture.Counters.c: {dirty_objects: 1}
  fixture.Counters.d: {dirty_objects: 1}
  fixture.Counters.f: {dirty_objects: 1}
  fixture.Counters.flag: {dirty_objects: 1}
  fixture.Counters.hits: {dirty_objects: 1}
  fixture.Counters.last: {dirty_objects: 1}
  fixture.Counters.s: {dirty_objects: 1}
  fixture.Counters.total: {dirty_objects: 1}
  fixture.Lazy$NoPreloadHolder.value: {dirty_objects: 1}
  fixture.Mutable.i: {dirty_objects: 1}
  fixture.Mutable.imageRef: {dirty_objects: 1}
  fixture.Mutable.l: {dirty_objects: 1}
  fixture.Mutable.ref: {dirty_objects: 1}
  int[].[]: {dirty_objects: 1, own_changes: 2}
  java.lang.Class.accessFlags: {dirty_objects: 1}
  java.lang.Class.clinitThreadId: {dirty_objects: 1}
  java.lang.Class.objectSizeAllocFastPath: {dirty_objects: 1}
  java.lang.Class.status: {dirty_objects: 1}
  java.lang.Object.shadow$_monitor_: {dirty_objects: 29, own_changes: 15}
  java.lang.Object[].[]: {dirty_objects: 1, own_changes: 1}
  java.nio.charset.Charset.cache1: {dirty_objects: 1}
  java.text.FieldPosition.endIndex: {dirty_objects: 1}
  java.util.HashMap$Node.next: {dirty_objects: 1}
  java.util.HashMap.modCount: {dirty_objects: 1}
  java.util.HashMap.size: {dirty_objects: 1}
  java.util.Locale.languageTag: {dirty_objects: 1}
  java.util.concurrent.ConcurrentHashMap.baseCount: {dirty_objects: 1}
  java.util.concurrent.ConcurrentHashMap.sizeCtl: {dirty_objects: 1}
  java.util.concurrent.ConcurrentHashMap.table: {dirty_objects: 1}
  java.util.concurrent.atomic.AtomicInteger.value: {dirty_objects: 2, own_changes: 1}
  sun.misc.Cleaner.first: {dirty_objects: 1}

# No other field may be written.
unlisted:
  fields: {dirty_objects: 0}
