file(GLOB sources CONFIGURE_DEPENDS *.c)
weir_library(weir_inbox "Applies each event once, in a SQLite transaction" SOURCES ${sources}
  EXPOSES sqlite3 REQUIRES libsodium libxxhash)
