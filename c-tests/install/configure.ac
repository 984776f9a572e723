AC_INIT([unwinder], [1])
AC_PROG_CC
AC_ARG_WITH([libunwind], [], [CPPFLAGS="-I$withval/include" LDFLAGS="-L$withval/lib"])
AC_CHECK_HEADER([libunwind-coredump.h], [], [AC_MSG_ERROR([no header])])
AC_CHECK_LIB([unwind], [unw_backtrace2], [], [AC_MSG_ERROR([no library of release 1.7 or later])])
AC_CHECK_LIB([unwind-ptrace], [_UPT_create], [], [AC_MSG_ERROR([no libunwind-ptrace])])
AC_CHECK_LIB([unwind-coredump], [_UCD_create], [], [AC_MSG_ERROR([no libunwind-coredump])])
echo "$CPPFLAGS $LDFLAGS $LIBS" >flags
