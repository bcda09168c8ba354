/* stands in for hipblaslt/hipblaslt.h */
