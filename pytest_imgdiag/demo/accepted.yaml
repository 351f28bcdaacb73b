# Written by `imgdiag budgets init` from 1 measurement.
# Equal to a limit passes. `imgdiag budgets tighten` lowers the limits as things improve.
version: 1
against: zygote
when: {image_version: "108", abi: "x86_64"}

# What a process may write beyond the accepted list, and the pages that this may cost.
new:
  dirty_methods: 0
  dirty_objects: 0
  sole_pages: 0
  unexplained_pages: 2

# With room for the pages and objects that ART dirties by itself as a process ages.
totals:
  dirty_pages: 25

# A process that is absent is an error, unless it is optional.
processes:
  good:
    totals:
      dirty_objects: 56

# The zygote against the image file. Its writes show in no child.
zygote:
  # With room for the pages and objects that ART dirties by itself as a process ages.
  totals:
    differing_pages: 114
    dirty_objects: 227
  # Class<...> counts Class objects. Hash tables change order at each start.
  classes:
    android.icu.impl.ICUCurrencyDisplayInfoProvider: {dirty_objects: 1}
    android.icu.text.UnicodeSet[]: {dirty_objects: 1}
    dalvik.system.VMRuntime: {dirty_objects: 1}
    fixture.Mutable: {dirty_objects: 1}
    java.lang.BootClassLoader: {dirty_objects: 1}
    java.lang.Class<android.icu.*>: {dirty_objects: 46}
    java.lang.Class<android.system.*>: {dirty_objects: 2}
    java.lang.Class<dalvik.system.*>: {dirty_objects: 2}
    java.lang.Class<java.io.*>: {dirty_objects: 3}
    java.lang.Class<java.lang.*>: {dirty_objects: 12}
    java.lang.Class<java.math.*>: {dirty_objects: 4}
    java.lang.Class<java.net.*>: {dirty_objects: 5}
    java.lang.Class<java.nio.*>: {dirty_objects: 3}
    java.lang.Class<java.time.*>: {dirty_objects: 19}
    java.lang.Class<java.util.*>: {dirty_objects: 21}
    java.lang.Class<libcore.icu.*>: {dirty_objects: 3}
    java.lang.Class<libcore.timezone.*>: {dirty_objects: 1}
    java.lang.Class<org.apache.*>: {dirty_objects: 1}
    java.lang.Class<sun.misc.*>: {dirty_objects: 3}
    java.lang.Class<sun.net.*>: {dirty_objects: 2}
    java.lang.Class<sun.nio.*>: {dirty_objects: 14}
    java.lang.Class<sun.security.*>: {dirty_objects: 6}
    java.lang.Class<sun.util.*>: {dirty_objects: 3}
    java.lang.String[]: {dirty_objects: 1}
    java.lang.ref.WeakReference[]: {dirty_objects: 1}
    java.time.format.TextStyle: {dirty_objects: 1}
    java.util.*Hash*: {dirty_objects: 24}
    java.util.ArrayList: {dirty_objects: 1}
    java.util.Locale: {dirty_objects: 3}
    java.util.concurrent.atomic.AtomicInteger: {dirty_objects: 3}
    java.util.concurrent.atomic.AtomicLong: {dirty_objects: 1}
    java.util.logging.Logger: {dirty_objects: 1}
  # No other class may be written.
  unlisted:
    classes: {dirty_objects: 0}

# What the processes are known to write. `imgdiag budgets accept` adds what is new.
accepted:
  - {unexplained_pages: 1, traced: true}
  - {object: android.icu.impl.CharacterPropertiesImpl, cause: lock}
  - {object: android.icu.impl.number.AffixUtils$SymbolProvider, field: accessFlags}
  - {object: android.icu.text.NumberFormat$Field.COMPACT, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.CURRENCY, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.DECIMAL_SEPARATOR, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.EXPONENT, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.EXPONENT_SIGN, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.EXPONENT_SYMBOL, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.FRACTION, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.GROUPING_SEPARATOR, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.INTEGER, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.MEASURE_UNIT, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.PERCENT, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.PERMILLE, cause: identity_hash}
  - {object: android.icu.text.NumberFormat$Field.SIGN, cause: identity_hash}
  - {object: android.icu.util.MeasureUnit, cause: lock}
  - {object: android.icu.util.ULocale, cause: lock}
  - {object: dalvik.system.VMRuntime.THE_ONE.allocationCount, field: value}
  - {object: fixture.Cache.MAP, field: modCount}
  - {object: fixture.Cache.MAP, field: size}
  - {object: "fixture.Cache.MAP.table[6]", field: next}
  - {object: fixture.Cache.class.dexCache, field: resolvedFieldsArray}
  - {object: fixture.Cache.class.dexCache, field: resolvedMethodsArray}
  - {object: fixture.Counters, field: b}
  - {object: fixture.Counters, field: c}
  - {object: fixture.Counters, field: d}
  - {object: fixture.Counters, field: f}
  - {object: fixture.Counters, field: flag}
  - {object: fixture.Counters, field: hits}
  - {object: fixture.Counters, field: last}
  - {object: fixture.Counters, field: s}
  - {object: fixture.Counters, field: total}
  - {object: fixture.Lazy$NoPreloadHolder, cause: class_init}
  - {object: fixture.Lazy$NoPreloadHolder, field: value}
  - {object: fixture.Mutable.HASHED, cause: identity_hash}
  - {object: fixture.Mutable.INFLATED, cause: lock}
  - {object: fixture.Mutable.WRITTEN, field: i}
  - {object: fixture.Mutable.WRITTEN, field: imageRef}
  - {object: fixture.Mutable.WRITTEN, field: l}
  - {object: fixture.Mutable.WRITTEN, field: ref}
  - {object: fixture.Mutable.WRITTEN.ints, field: "[]", count: 2}
  - {object: fixture.Mutable.WRITTEN.refs, field: "[]"}
  - {object: fixture.Table.RESTORED, field: "[]", count: 0}
  - {object: java.nio.charset.Charset, field: cache1}
  - {object: java.nio.charset.Charset.cache2, cause: lock}
  - {object: java.text.DontCareFieldPosition.INSTANCE, field: endIndex}
  - {object: java.util.Currency.instances, field: baseCount}
  - {object: java.util.Currency.instances, field: sizeCtl}
  - {object: java.util.Currency.instances, field: table}
  - {object: java.util.Locale.FRANCE, field: languageTag}
