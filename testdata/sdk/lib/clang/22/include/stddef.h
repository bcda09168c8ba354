/* stands in for clang's stddef.h */
